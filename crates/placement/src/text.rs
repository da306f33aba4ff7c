//! Wording that messages share.

/// The first few of what could be a thousand clauses.
pub(crate) fn some_of(clauses: impl Iterator<Item = String>) -> String {
    const SHOWN: usize = 8;
    let mut clauses: Vec<_> = clauses.collect();
    if clauses.len() > SHOWN {
        let hidden = clauses.split_off(SHOWN).len();
        clauses.push(format!("and {hidden} more likewise"));
    }
    clauses.join("; ")
}
