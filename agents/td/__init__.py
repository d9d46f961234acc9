"""Table and linear learners. Each rule is one compiled function, which both training loops call."""
