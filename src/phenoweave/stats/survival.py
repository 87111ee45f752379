"""Kaplan-Meier curves and the log-rank test."""

import numpy as np
from scipy import stats


def _at_risk_and_events(times: np.ndarray, events: np.ndarray, moments: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    at_risk = len(times) - np.searchsorted(np.sort(times), moments)
    return at_risk, np.bincount(np.searchsorted(moments, times[events]), minlength=len(moments))


def surviving(times: np.ndarray, events: np.ndarray, at: np.ndarray) -> np.ndarray:
    moments = np.unique(times[events])
    at_risk, deaths = _at_risk_and_events(times, events, moments)
    return np.append(1, np.cumprod(1 - deaths / at_risk))[np.searchsorted(moments, at, side="right")]


def log_rank(times: np.ndarray, events: np.ndarray, groups: np.ndarray) -> float:
    """The p-value for equal hazards in all groups; NaN if there is nothing to compare."""
    moments, names = np.unique(times[events]), np.unique(groups)
    if len(names) < 2 or not len(moments):
        return np.nan
    found = [_at_risk_and_events(times[groups == name], events[groups == name], moments) for name in names]
    at_risk, deaths = (np.array(part, float) for part in zip(*found))
    everyone, died = at_risk.sum(0), deaths.sum(0)
    shares, spread = at_risk / everyone, died * (everyone - died) / np.maximum(everyone - 1, 1)
    excess = (deaths - shares * died).sum(1)
    covariance = np.diag(shares @ spread) - (shares * spread) @ shares.T
    freedom = np.linalg.matrix_rank(covariance, tol=1e-8)
    return (
        float(stats.chi2.sf(excess @ np.linalg.pinv(covariance, rcond=1e-10) @ excess, freedom)) if freedom else np.nan
    )
