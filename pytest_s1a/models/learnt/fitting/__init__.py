"""Fitting and cross-validation. Serving imports nothing from here, and so needs neither scipy nor scikit-learn."""
