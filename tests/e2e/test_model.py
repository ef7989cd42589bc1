"""A few seeds of the model test. `./dev model` plays many."""

import pytest

from harness import ROOT
from model.history import play
from model.mutants import MUTANTS, mutated
from model.scenes import SCENES


@pytest.mark.parametrize("destination, seed", [("postgres", 1), ("sqlite", 3), ("sqlite", 4),
                                               ("postgres", 10)], indirect=["destination"])
def test_a_random_history_ends_exact(seed, programs, destination):
    play(seed, programs, destination)


@pytest.mark.parametrize("destination", ["sqlite"], indirect=True)
@pytest.mark.parametrize("scene", SCENES.values())
def test_a_scene_ends_exact(scene, programs, destination):
    play(scene.seed(), programs, destination, scene=scene)


def test_each_mutant_still_fits_the_source():
    for mutant in MUTANTS:
        source = (ROOT / mutant.path).read_text()
        assert mutated(mutant, source) != source
        assert not mutant.scene or mutant.scene in SCENES
