"""Operator configurations, in the format of ORT's required_operators.config, and reduced builds."""
