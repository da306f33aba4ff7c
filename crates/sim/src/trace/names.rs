//! The usual names of columns, in lower case and without punctuation.

use std::sync::LazyLock;

use regex_lite::Regex;

pub(super) type Names = LazyLock<Regex>;

macro_rules! names {
    ($($(#[$doc:meta])* $name:ident = $($pattern:literal)+;)*) => {$(
        $(#[$doc])*
        pub(super) static $name: Names = LazyLock::new(|| compile(&[$($pattern),+]));
    )*};
}

names! {
    PAGE = "{START}page{NUMBER}" "pg(no|num|off)";
    BLOCK = "{START}(block|blk)(no|nr|num|number|idx|index)?";
    SECTOR = "{START}(lbn|s?lba|sector)({NUMBER}|offset)" "offset(in)?sectors";
    OFFSET = "{START}(byte|file|disk|{IO})offset((in)?bytes|b)?";
    KEY = "(anonymized|anon|cache|hashed)?key(id|hash)?" "url|uri";
    /// A page by itself, and a file beside a position within it.
    OBJECT = "(obj|object)(id|name|key)?" "(block|blk|blob|item)id";

    COUNT = "count" "{COUNT}(blocks|blks)" "(block|blk)count";
    PAGES = "{COUNT}pages" "pagecount" "{SIZE}(in)?pages";
    SECTORS = "{COUNT}sectors" "(nr|num)sector" "nsect" "sectorcount" "{SIZE}(in)?sectors";
    BYTES = "({COUNT}|{IO})bytes" "byte(count|len|length|size)" "{SIZE}((in)?bytes?|b)";
    KIB = "{SIZE}(in)?(kb|kib)" "kbytes";
    /// Bytes, though it does not say so.
    SIZE = "{SIZE}";
    UNIT = ".*[kmg](i?b|bytes)";
    REPEAT = "opcount" "repeats?";

    DEVICE = "(block)?(dev|device|disk|drive|vol|volume|lun|asu){NAME}" "major|minor|majmin";
    FILE = "(data|db)?(file|path|inode|ino|sst|segment|seg|shard|partition|bucket|tenant){NAME}"
        "(rel)?(db|database|dat|schema|tablespace|space|spc|namespace|ns|fork|filenode){NAME}"
        "(rel|relation|relfile|table|tbl|collection){NAME}" "(index|idx)(name|oid)" "fullpath";
    /// Part of a device's name. Elsewhere it may be a client of shared pages.
    HOST = "(host|server|machine){NAME}";
    /// Names a file where nothing else does. One file may have several.
    HANDLE = "fd|handle";

    STAGE = "action|act|event|stage";
    /// Known to say nothing of which pages a request touches.
    HARMLESS = ".*(time|timestamp|latency|duration)(s|ms|us|ns|sec)?" "t|ts|date|seq|sequence|version"
        "(io|op|req|request|access)?(op|opcode|operation|type|rw|rwbs|cmd|command|mode|flags)"
        "(pid|tid|cpu|thread|process|comm|client|user){NAME}" "ttl|keysize|valuesize|cachehits";
}

fn compile(patterns: &[&str]) -> Regex {
    let pattern = format!("^({})$", patterns.join("|"))
        .replace("{START}", "(start|starting|first|logical|rel)?")
        .replace("{NUMBER}", "(id|no|nr|num|number|idx|index)?")
        .replace("{NAME}", "(id|oid|no|nr|num|number|idx|index|name|path|key|hash|uuid)?")
        .replace("{COUNT}", "(n|nr|num|numberof)?")
        .replace("{SIZE}", "{IO}(size|sz|length|len)")
        .replace("{IO}", "(io|req|request|transfer|xfer|read|access)?");
    Regex::new(&pattern).expect("the patterns are fixed")
}

pub(super) fn simplified(name: &str) -> String {
    crate::text::folded(name).replace(|c: char| !c.is_alphanumeric(), "")
}
