//! Caches, work queues, leader election, events and metrics for boatswain's controllers.
