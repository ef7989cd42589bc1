"""The model test: seeded random histories, after which the copy must equal the fake Stripe.

`world` changes the accounts, and `topics` adds the rows and changes that Stripe hides. `troubles`
makes Stripe refuse, `settings` edits the pipeline, and `drivers` run syncd. `history` interleaves
them, and holds each claim of syncd's against `timeline`.
`mutants` switches off one rule at a time. `./dev model --help` tells how to run many seeds.
"""
