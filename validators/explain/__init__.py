"""From a failing case to the operator and the cause. `inquiry.Inquiry` is the way in."""
