"""What to fix. docs/findings.md gives each rule and its thresholds."""
