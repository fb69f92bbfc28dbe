"""The hybrid model: fixed features, mRMR, and a scikit-learn classifier."""
