-- The state of a sync that the edge function drives. Run it as postgres; it may be run again.
begin;

-- Supabase's API does not serve this schema, and no role of the API has a grant on it.
create schema if not exists syncd;
revoke all on schema syncd from public, anon, authenticated;

create table if not exists syncd.sync (
    is_only_row boolean primary key default true check (is_only_row),
    every interval not null default '15 minutes',
    due_at timestamptz not null default now(),
    state json,
    run_id uuid, -- of the run that may save its state
    leased_until timestamptz not null default '-infinity',
    caught_up_at timestamptz, -- when the last run began that left nothing to do
    began_at timestamptz,
    error text -- of the last run
);
alter table syncd.sync enable row level security;
revoke all on syncd.sync from public, anon, authenticated;
insert into syncd.sync default values on conflict do nothing;

-- Takes the lease. Returns null while another run has it.
create or replace function public.syncd_begin_run(seconds integer) returns json
language sql security definer set search_path = '' as $$
    update syncd.sync
    set run_id = gen_random_uuid(), began_at = now(),
        leased_until = now() + make_interval(secs => seconds)
    where is_only_row and leased_until < now()
    returning json_build_object('run_id', run_id, 'state', state::text)
$$;

-- Saves what syncd has committed, from the text of its eof, and gives the lease back.
create or replace function public.syncd_end_run(run uuid, eof text, failure text) returns boolean
language sql security definer set search_path = '' as $$
    with ended as (
        select eof::json -> 'ending_state' as state,
               failure is null and not (eof::json ->> 'has_more')::boolean as is_caught_up
    ), saved as (
        update syncd.sync as s
        set state = case when json_typeof(e.state) = 'object' then e.state else s.state end,
            error = failure, run_id = null, leased_until = '-infinity',
            caught_up_at = case when e.is_caught_up then s.began_at else s.caught_up_at end,
            due_at = case when e.is_caught_up then date_trunc('minute', s.began_at) + s.every
                          when failure is null then now()
                          else now() + least(s.every, '5 minutes') end
        from ended as e where s.run_id = run returning 1
    )
    select exists (select from saved)
$$;

-- For a run that gave no answer. It may still be under way, so its lease stays.
create or replace function public.syncd_abandon_run(run uuid, failure text) returns void
language sql security definer set search_path = '' as $$
    update syncd.sync set error = failure, run_id = null where run_id = run
$$;

-- Supabase grants every new function in public to the API's roles.
revoke all on function public.syncd_begin_run, public.syncd_end_run, public.syncd_abandon_run
    from public, anon, authenticated;
grant execute on function public.syncd_begin_run, public.syncd_end_run, public.syncd_abandon_run
    to service_role;

notify pgrst, 'reload schema';
commit;
