"""jevstiller's own fit with its default settings, but with all of the margin and its best calibration share."""

import numpy as np
from jevstiller import Config
from jevstiller._training import fit_candidate


def answer(vectors, labels, asked, margin):
    config = Config()
    names, numbers = np.unique(labels, return_inverse=True)
    settings = {
        "budget": margin,
        "delta": 1 - config.confidence,
        "ood_quantile": config.ood_quantile,
        "ood_k": config.ood_k,
        "epochs": config.student_epochs,
        "l2": config.student_l2,
        "patience": config.student_patience,
        "seed": config.seed,
    }

    def fit(share):
        cut = round(share * len(vectors))
        targets = np.eye(len(names), dtype=np.float32)[numbers[cut:]]
        return fit_candidate(vectors[cut:], targets, None, vectors[:cut], numbers[:cut], **settings)

    best = max(map(fit, (config.calib_fraction, 0.35, 0.5)), key=lambda found: found.policy.expected_coverage)
    probabilities = best.student.predict_proba(asked)
    accepted = best.policy.accepts(probabilities.max(axis=1), best.ood.score(asked))
    return np.where(accepted, names[probabilities.argmax(axis=1)], "").tolist()
