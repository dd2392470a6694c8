"""What main.py can be asked to do. Each job takes a `settings.Request` and may return an exit status."""

JOBS = {
    "train": "jobs.train:train",
    "evaluate": "jobs.evaluate:evaluate",
    "predict": "jobs.predict:predict",
    "inspect": "jobs.inspect:inspect",
    "compare": "jobs.compare:compare",
    "export": "jobs.export:export",
}
