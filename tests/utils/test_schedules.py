import json

import keras
import pytest

from utils import WarmUp, exponential_decay_with_warmup


@pytest.mark.parametrize("schedule", [WarmUp(0.1, 4, 3, 0.5, power=2.0), exponential_decay_with_warmup(0.1, 4, 3, 0.5)])
def test_a_schedule_survives_json(schedule):
    text = json.dumps(keras.optimizers.schedules.serialize(schedule))

    copy = keras.optimizers.schedules.deserialize(json.loads(text))

    assert [float(copy(step)) for step in range(12)] == [float(schedule(step)) for step in range(12)]
    assert float(copy(7)) == pytest.approx(0.05)


def test_no_warm_up_starts_at_the_full_rate():
    assert float(exponential_decay_with_warmup(0.1, 0, 3, 0.5)(0)) == pytest.approx(0.1)
