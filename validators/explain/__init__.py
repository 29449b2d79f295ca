"""From a failing case to the operator and the cause. `explainer.explain_case` is the way in."""
