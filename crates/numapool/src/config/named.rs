//! The settings by name, with their values as text. Files and flags both go through this table.

use super::{Builder, parse};
use crate::{Error, ErrorKind, Result};

/// A setting that [`Builder::set`] knows.
#[derive(Clone, Copy, Debug)]
pub struct Setting {
    name: &'static str,
    about: &'static str,
    accepts: &'static str,
    default: &'static str,
    apply: fn(Builder, &str) -> Option<Builder>,
}

impl Setting {
    /// Its key in a file, and its flag. The builder's method has `_` for `-`.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// What it sets.
    pub fn about(&self) -> &'static str {
        self.about
    }

    /// The values that it takes.
    pub fn accepts(&self) -> &'static str {
        self.accepts
    }

    /// Its value unless it is set.
    pub fn default_value(&self) -> &'static str {
        self.default
    }
}

const SWITCH: &str = "on or off";
const COUNT: &str = "a whole number above 0";
const TIME: &str = "a time such as 500ms or 2s";

macro_rules! settings {
    ($($name:literal, $about:literal, $accepts:expr, $default:literal, $method:ident($parse:ident);)*) => {
        &[$(Setting {
            name: $name,
            about: $about,
            accepts: $accepts,
            default: $default,
            apply: |builder, text| Some(Builder::$method(builder, parse::$parse(text)?)),
        }),*]
    };
}

const SETTINGS: &[Setting] = settings! {
    "pool-size", "The bytes of page frames", "a size such as 512MiB or 8GB", "128MiB", size(size);
    "max-size", "The most that the pool can be resized to", "a size such as 512MiB or 8GB", "the size at the start", max_size(size);
    "page-size", "The bytes in a page", "a power of two from 512 to 2MiB", "8KiB", page_size(page_size);
    "partitions", "The partitions in the whole pool", COUNT, "at least 4, and as many on each node", partitions(count);
    "nodes", "The nodes to spread the pool over", "a list such as 0,2-3", "all with CPUs and memory", nodes(nodes);
    "node-sizes", "The nodes, and the bytes of frames on each", "a list such as 0:8GiB,1:4GiB", "even", node_sizes(node_sizes);
    "huge-pages", "The kind of operating-system pages", "auto, off, transparent, or a size such as 2MiB or 1GiB", "auto", huge_pages(parsed);
    "placement", "How memory is put on nodes", "auto, strict, interleave or first-touch", "auto", placement(parsed);
    "core-dump", "Whether a core dump holds the frames", SWITCH, "off", core_dump(switch);
    "balance", "How nodes use each other's memory", "adaptive, proportional, threshold or local", "adaptive", balance(parsed);
    "moves", "Whether pages move to the nodes that use them, under adaptive", SWITCH, "on", moves(switch);
    "balance-period", "The time between balancing rounds", TIME, "200ms", balance_period(time);
    "recalculation", "Whether balancing rounds change the weights", SWITCH, "on", recalculation(switch);
    "search", "Whether a miss may look beyond its chosen partition", SWITCH, "on", search(switch);
    "replacement", "How pages are evicted", "probation or clock", "probation", replacement(parsed);
    "tick-batch", "The most clock ticks that a thread claims at once", COUNT, "64", tick_batch(count);
    "reader-bias", "Whether readers of hot pages write nothing shared", SWITCH, "on", reader_bias(switch);
    "estimate", "Whether the miss ratio at other sizes is estimated", SWITCH, "off", estimate(switch);
    "background", "Whether the pool has threads of its own", SWITCH, "on", background(switch);
    "writer", "Whether pages are written ahead of eviction", SWITCH, "on", writer(switch);
    "writer-delay", "The writer's sleep between rounds", TIME, "200ms", writer_delay(time);
    "writer-multiplier", "Delays' worth of allocations kept clean", "a number from 0 to 100", "2", writer_multiplier(multiplier);
    "writer-limit", "The most pages a second for each node's writer", COUNT, "250000", writer_limit(count);
    "io-engine", "What carries out transfers in flight", "auto, io_uring, threads or inline", "auto", io_engine(engine);
    "wait-timeout", "How long a checkpoint, truncation, close or shrink waits for a guard", TIME, "10s", wait_timeout(time);
    "full-timeout", "How long a miss waits when every frame is pinned", TIME, "100ms", full_timeout(time);
};

impl Builder {
    /// Every setting that has a name.
    pub fn settings() -> &'static [Setting] {
        SETTINGS
    }

    /// Sets a setting by its name, from text. Letter case, and `_` for `-`, do not matter.
    ///
    /// ```
    /// let builder = numapool::Pool::builder().set("pool-size", "8 GiB")?.set("balance", "local")?;
    /// assert!(builder.set("balance", "fast").is_err());
    /// # Ok::<(), numapool::Error>(())
    /// ```
    pub fn set(self, name: &str, value: &str) -> Result<Self> {
        let setting = find(name)?;
        (setting.apply)(self, value.trim()).ok_or_else(|| setting.refuse(value))
    }
}

impl Setting {
    pub(super) fn refuse(&self, value: &str) -> Error {
        Error::new(
            ErrorKind::Config,
            format!("{} cannot be {value:?}: it takes {}", self.name, self.accepts),
        )
    }
}

pub(super) fn find(name: &str) -> Result<&'static Setting> {
    let key = parse::normal(name);
    let key = if key == "size" { "pool-size" } else { &key };
    SETTINGS.iter().find(|setting| setting.name == key).ok_or_else(|| {
        let known = SETTINGS.iter().map(Setting::name).collect::<Vec<_>>().join(", ");
        Error::new(
            ErrorKind::Config,
            format!("there is no setting {name:?}; the settings are {known}"),
        )
    })
}
