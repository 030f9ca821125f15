//! The events that processes send and files hold, and the queue that carries them.

pub mod batch;
pub mod decoder;
pub mod event;
pub mod mailbox;
pub mod patient;
pub mod record;
pub mod schedule;
pub mod step;
