"""The sources of hypotheses. Each follows `pipeline.Proposer`."""
