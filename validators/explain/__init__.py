"""From a failing case to the operator and the cause. `explainer.Explainer` is the way in."""
