//! People's text: comparing it, and putting it into messages.

use unicode_normalization::UnicodeNormalization;

/// What two spellings of one name have in common.
pub(crate) fn folded(name: &str) -> String {
    name.nfkc().collect::<String>().trim().trim_end_matches('.').to_lowercase()
}

/// The start of `text`, quoted for a message.
pub(crate) fn shown(text: impl AsRef<[u8]>) -> String {
    let text = String::from_utf8_lossy(text.as_ref());
    match text.char_indices().nth(60) {
        Some((cut, _)) => format!("{:?}...", &text[..cut]),
        None => format!("{text:?}"),
    }
}
