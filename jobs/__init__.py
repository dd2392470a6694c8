"""What main.py can be asked to do. Each job takes a `settings.Request` and may return an exit status."""

JOBS = {
    "train": "foreframe.jobs.train:train",
    "evaluate": "foreframe.jobs.evaluate:evaluate",
    "predict": "foreframe.jobs.predict:predict",
    "inspect": "foreframe.jobs.inspect:inspect",
    "compare": "foreframe.jobs.compare:compare",
    "export": "foreframe.jobs.export:export",
}
