"""The cohort as sparse matrices. Every vocabulary and scale is fitted on training rows and can be frozen."""
