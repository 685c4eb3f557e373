//! The network, with the test in the places of the guard and the keeper.
