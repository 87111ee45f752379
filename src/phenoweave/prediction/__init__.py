"""Fits, blends, evaluates and explains predictors."""
