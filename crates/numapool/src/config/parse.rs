//! The values of settings, from text. `None` is a refusal, which the setting puts into words.

use std::fmt::Display;
use std::str::FromStr;
use std::time::Duration;

use numapool_placement::Size;

use super::IoEngine;
use crate::NodeId;

pub(super) fn normal(word: &str) -> String {
    word.trim().to_ascii_lowercase().replace('_', "-")
}

pub(super) fn parsed<T: FromStr>(text: &str) -> Option<T> {
    text.trim().parse().ok()
}

pub(super) fn size(text: &str) -> Option<u64> {
    parsed(text).map(|Size(bytes)| bytes)
}

pub(super) fn page_size(text: &str) -> Option<usize> {
    let bytes =
        size(text).filter(|bytes| bytes.is_power_of_two() && (512..=2 << 20).contains(bytes))?;
    bytes.try_into().ok()
}

pub(super) fn count<T: FromStr + Default + PartialEq>(text: &str) -> Option<T> {
    parsed(text).filter(|count| *count != T::default())
}

pub(super) fn multiplier(text: &str) -> Option<f64> {
    parsed(text).filter(|factor| (0.0..=100.0).contains(factor))
}

pub(super) fn time(text: &str) -> Option<Duration> {
    // Only `M` differs by case, and nobody means months.
    humantime::parse_duration(&text.to_ascii_lowercase()).ok()
}

pub(super) fn switch(text: &str) -> Option<bool> {
    match &*normal(text) {
        "on" | "true" | "yes" | "1" => Some(true),
        "off" | "false" | "no" | "0" => Some(false),
        _ => None,
    }
}

pub(super) fn engine(text: &str) -> Option<IoEngine> {
    let is_named = |engine: &dyn Display| normal(&engine.to_string()) == normal(text);
    IoEngine::ALL.into_iter().find(|engine| is_named(engine))
}

pub(super) fn nodes(text: &str) -> Option<Vec<NodeId>> {
    numapool_topology::parse_node_list(text).ok().filter(|nodes| !nodes.is_empty())
}

pub(super) fn node_sizes(text: &str) -> Option<Vec<(NodeId, u64)>> {
    let sized = |item: &str| {
        let (id, bytes) = item.split_once([':', '='])?;
        let id = parsed(id).filter(|&id| (id as usize) < numapool_topology::MAX_NODES)?;
        Some((NodeId::new(id), size(bytes)?))
    };
    text.split(',').map(sized).collect()
}
