//! One recording in progress: the coordinator that owns it, and how processes reach it.

pub mod coordinator;
pub mod mailbox;
pub mod parcel;
pub mod settings;
