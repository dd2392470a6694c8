"""One file for each command. A job takes a `runs.request.Request`, and prints what it did."""

JOBS = {
    "train": "foreframe.jobs.train:train",
    "evaluate": "foreframe.jobs.evaluate:evaluate",
    "predict": "foreframe.jobs.predict:predict",
    "plan": "foreframe.jobs.plan:plan",
    "score": "foreframe.jobs.score:score",
    "inspect": "foreframe.jobs.inspect:inspect",
    "compare": "foreframe.jobs.compare:compare",
    "export": "foreframe.jobs.export:export",
}


if __name__ == "jobs":
    from foreframe import aliases

    aliases.install(__name__)
