"""Speed, memory and robustness, measured as ratios within one run. See docs/performance.md."""
