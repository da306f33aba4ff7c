//! The program as a user runs it. One binary holds every command's tests, as linking is slow.

mod bench;
mod models;
mod program;
mod support;
mod verify;
