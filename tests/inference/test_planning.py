"""Plans and controllers, judged by what their actions do in the true system."""

import json
import shutil

import numpy as np
import pytest
from PIL import Image

import foreframe
from foreframe.config.request import Request
from foreframe.inference import plans
from foreframe.inference.opening import open_run
from foreframe.models.planning import ActionPrior, distance_from, tinted_like
from foreframe.utils.clip import Clip
from foreframe.utils.scaling import Scaling

AT_REST = np.zeros((1, 2, 1))


def pushed(corners, moves):
    """A square of 5 pixels in frames of 24: corners [N,2], moves [N,T,2] -> [N,T,24,24,1]. Move t leads to t + 1."""
    offsets = np.arange(24) - (corners[:, None] + np.cumsum(moves, axis=1) - moves)[..., None]
    inside = (offsets >= 0) & (offsets < 5)
    return (inside[:, :, 0, :, None] & inside[:, :, 1, None, :])[..., None].astype("float32")


def test_the_command_brings_each_context_to_its_own_goal(cli, cart):
    np.save("now.npy", np.zeros((2, 2, 1)))
    np.save("goals.npy", [[1.5], [-1.0]])

    said = cli("plan", f"--run={cart.folder}", "--input=now.npy", "--goal=goals.npy", "--horizon=3", "--output=a.npy")

    actions = np.load("a.npy")
    assert actions.shape == (2, 3, 1)
    np.testing.assert_allclose((actions - 5).sum(axis=(1, 2)), [1.5, -1], atol=0.25)
    assert "are not known" in said.out
    assert Image.open("a.png").width > 300


def test_an_unreachable_goal_gets_the_strongest_actions_that_were_trained_on(cart):
    actions = cart.plan(AT_REST, np.array([50.0])).actions

    assert 5.7 < actions.min() <= actions.max() <= 6


def test_any_cost_is_followed_and_the_plan_shows_the_future_that_predict_gives(cart):
    def out_and_back(futures, actions):
        return np.abs(futures[:, 1, 0, 0, 0] - 1) + np.abs(futures[:, 3, 0, 0, 0])

    past = np.full((1, 1, 1), 5.0)
    plan = cart.plan(AT_REST, cost=out_and_back, conditioning=past, seed=3)

    np.testing.assert_allclose(np.cumsum(plan.actions - 5)[[1, 3]], [1, 0], atol=0.25)
    whole = np.concatenate([past, plan.actions], axis=1)
    np.testing.assert_allclose(plan.frames, cart.predict(AT_REST, conditioning=whole, seed=3), atol=1e-5)
    np.testing.assert_array_equal(
        cart.plan(AT_REST, cost=out_and_back, conditioning=past, seed=3).actions, plan.actions
    )


def test_a_controller_corrects_a_disturbance(cart):
    controller, position = foreframe.Controller(cart, goal=np.array([1.0]), horizon=2, rounds=3), np.zeros(1)

    for step in range(7):
        position = position + controller.act(position) - 5 - (1.0 if step == 2 else 0)

    assert position == pytest.approx(1, abs=0.2)


def test_a_controller_may_follow_a_plan_for_several_steps(cart):
    controller, position, plans = (
        foreframe.Controller(cart, goal=[1.5], every=2, before=[5.0], horizon=3),
        np.zeros(1),
        [],
    )
    for _ in range(4):
        position = position + controller.act(position) - 5
        plans.append(controller.plan)

    assert plans[0] is plans[1] and plans[1] is not plans[2]
    assert position == pytest.approx(1.5, abs=0.3)


def test_a_run_without_stored_ranges_measures_them_on_its_data(cart, tmp_path):
    older = shutil.copytree(cart.folder, tmp_path / "older")
    stored = json.loads((older / "config.json").read_text())
    del stored["facts"]["scaling"]["vector_ranges"]
    (older / "config.json").write_text(json.dumps(stored))

    plans = [run.plan(AT_REST, np.array([9.0]), rounds=2).actions for run in (cart, foreframe.load(older))]

    np.testing.assert_array_equal(*plans)


@pytest.mark.parametrize(
    ("keywords", "error"),
    [
        ({}, "needs --goal"),
        ({"goal": np.zeros((3, 1))}, "3 goals, for 1"),
        ({"goal": np.zeros((1, 1, 1))}, r"\[D\] or \[N,D\]"),
        ({"goal": np.zeros(2)}, "channels"),
        ({"goal": "nowhere.png"}, "does not exist"),
        ({"cost": lambda futures, actions: 0.0}, "one number for each"),
        ({"cost": lambda futures, actions: np.full(len(futures), np.nan)}, "NaN"),
        ({"goal": np.zeros(1), "guess": np.zeros((1, 9, 1))}, "guess must"),
        ({"goal": np.zeros(1), "horizon": 10**8}, "--candidates"),
    ],
)
def test_mistakes_are_named(cart, keywords, error):
    with pytest.raises(foreframe.UserError, match=error):
        cart.plan(AT_REST, **keywords)


def test_an_image_is_resized_into_a_goal_as_the_frames_are(trained, tmp_path):
    Image.new("RGB", (48, 48), (51, 51, 51)).save(tmp_path / "goal.png")
    request = Request(job="plan", flags={"run": str(trained), "goal": str(tmp_path / "goal.png")})

    goals = plans._goals(open_run(request), request, 2)

    np.testing.assert_allclose(goals, np.full((2, 16, 16, 1), 0.2), atol=1e-6)


def test_the_picture_does_not_replace_the_goal_and_a_run_without_actions_cannot_plan(cli, trained):
    Image.new("L", (16, 16)).save("a.png")
    command = ["plan", f"--run={trained}", "--input=now.npy", "--goal=a.png"]

    cli(*command, "--output=a.npy", error="would write over")
    cli(*command, "--output=b.npy", error="cannot plan")


def test_the_distance_tells_near_from_far_where_nothing_overlaps():
    goal, *others = pushed(np.array([[2, 1], [2, 7], [2, 11], [2, 18]]), np.zeros((4, 1, 2)))

    assert len({np.square(other - goal).sum() for other in others}) == 1
    near, middle, far = distance_from(goal[0], Scaling())(np.stack(others), None)
    assert 1.1 * near < middle < far / 1.1


def test_a_near_miss_costs_less_than_hiding_the_object():
    goal, missed, hidden = np.zeros((3, 64, 64, 1), "float32")
    goal[30:33, 26:29] = missed[30:33, 36:39] = 1

    near, gone = distance_from(goal, Scaling())(np.stack([missed, hidden])[:, None], None)

    assert near < gone


def test_a_goal_takes_on_the_tint_of_a_codec_but_not_a_change_of_light():
    now, goal = np.full((2, 16, 16, 3), 0.5)
    now[2:5, 2:5] = goal[9:12, 9:12] = 1
    goal[0] = np.nan
    tint = np.array([-4, -2, -5]) / 255

    np.testing.assert_allclose(tinted_like(now + tint, goal), goal + tint)
    np.testing.assert_array_equal(tinted_like(now, goal), goal)
    np.testing.assert_array_equal(tinted_like(now - 0.3, goal), goal)


def test_candidates_are_as_smooth_as_each_of_the_training_actions():
    random = np.random.default_rng(0)
    paths = 200 + 50 * random.normal(size=(500, 1)) + np.cumsum(10 * random.normal(size=(500, 6)), axis=1)
    vectors = np.stack([paths, random.normal(size=(500, 6))], axis=-1)
    scaling = Scaling.measure(
        [Clip(np.zeros((500, 6, 1, 1, 1)), vectors=vectors)], bounded=True, log_scale=0, action_clip=0
    )
    prior, noise = ActionPrior(scaling, np.array([250, 2])), random.normal(size=(2000, 4, 2))

    actions = prior.actions(noise)

    np.testing.assert_allclose(np.diff(actions, axis=1).std(axis=(0, 1)), [10, 2**0.5], rtol=0.1)
    np.testing.assert_allclose(actions[:, 0].mean(axis=0), [250, 0], rtol=0.01, atol=0.15)
    np.testing.assert_allclose(prior.noise(actions[0]), noise[0], atol=1e-3)


@pytest.mark.exhaustive
def test_the_default_model_moves_a_square_to_a_distant_goal(cli):
    random = np.random.default_rng(0)
    starts, actions = random.integers(7, 13, (1000, 2)), random.integers(-2, 3, (1000, 5, 2))
    np.savez("pushes.npz", frames=pushed(starts, actions), actions=actions)
    cli(
        "--data=pushes.npz",
        "--conditioned",
        "--context=1",
        "--horizon=4",
        "--steps=1000",
        "--lr_decay_steps=1000",
        "--g_filter_size=4",
        "--run=run",
    )
    now, goal = (pushed(np.array([corner]), np.zeros((1, 1, 2)))[0] for corner in ([7, 12], [13, 8]))
    np.save("now.npy", now)
    Image.fromarray(np.uint8(255 * goal[0, ..., 0])).resize((48, 48), Image.Resampling.NEAREST).save("goal.png")

    cli("plan", "--run=run", "--input=now.npy", "--goal=goal.png", "--output=actions.npy")

    np.testing.assert_allclose(np.load("actions.npy")[0].sum(axis=0), [6, -4], atol=1.5)
