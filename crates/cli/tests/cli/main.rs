//! The program as a user runs it. One binary holds every command's tests, as linking is slow.

mod bench;
mod doctor;
mod machine;
mod models;
mod program;
mod residency;
mod support;
mod verify;
