//! The cache in front of stores in memory and in a temporary folder.

mod fetching;
mod parquet;
mod suite;
mod support;
mod versions;
