"""Lets commands in one test process share TensorFlow's traces, which take far longer to make than to run.

A trace reads the weights from variables. So a learner with the same settings can be set back to its first values and
used again, and one copy of a generator can forecast for all of its kind once their weights are assigned to it.
Everything else in a command runs as it does for a user. Users' own generators and objectives are always traced anew.
"""

import collections

import keras

from foreframe.models.forecast import Forecaster
from foreframe.models.learner import Learner

enabled = False  # conftest.py sets it for each test.

_MOST_LEARNERS = 8
_learners, _forecasters = collections.OrderedDict(), {}
_new_learner, _new_forecaster = Learner.__init__, Forecaster.__init__


def install():
    Learner.__init__, Forecaster.__init__ = _cached_learner, _cached_forecaster


def _cached_learner(self, layout, networks, loss, optimizer, **options):
    if not enabled or ":" in networks.model + loss.objective:
        _new_learner(self, layout, networks, loss, optimizer, **options)
        return
    key = repr((layout, networks, loss, optimizer, options["seed"]))
    if key not in _learners:
        _new_learner(self, layout, networks, loss, optimizer, **options)
        variables = [one for one in (*self.state.values(), *vars(self).values()) if isinstance(one, keras.Variable)]
        _learners[key] = dict(vars(self)), [(variable, variable.numpy()) for variable in variables]
        if len(_learners) > _MOST_LEARNERS:
            _learners.popitem(last=False)
        return
    _learners.move_to_end(key)
    attributes, first_values = _learners[key]
    vars(self).update(attributes)
    for variable, value in first_values:
        variable.assign(value)


def _cached_forecaster(self, generator, scaling):
    _new_forecaster(self, generator, scaling)
    kind = type(generator)
    if not enabled or not kind.__module__.startswith("foreframe."):
        return
    key = repr((kind, generator.layout, generator.options))
    if key not in _forecasters:
        _forecasters[key] = object.__new__(Forecaster)
        _new_forecaster(_forecasters[key], kind(generator.layout, generator.options), scaling=None)
    shared = _forecasters[key]
    pairs = list(zip(shared.generator.weights, generator.weights, strict=True))

    def with_own_weights(function):
        def call(*arguments):
            for theirs, ours in pairs:
                theirs.value.assign(ours.value, read_value=False)
            return function(*arguments)

        return call

    for name in ("read", "first_frame", "next_frame"):
        setattr(self, name, with_own_weights(getattr(shared, name)))
