//! The program on outside data, from the folder that `NUMAPOOL_CORPUS` names.

mod machines;
#[path = "../cli/support.rs"]
mod support;
