//! Segments in a process that locks all its memory. No other test may share that process.

use numapool_segment::{Error, Pages, Segment};

const LIMIT: usize = 1 << 20;
const NOBODY: libc::uid_t = 65534;

#[test]
fn a_limit_that_covers_the_addresses_lets_them_be_mapped_and_given_back() {
    let limit = libc::rlimit { rlim_cur: LIMIT as _, rlim_max: LIMIT as _ };
    // SAFETY: the one pointer is to a valid `rlimit`.
    unsafe {
        assert_eq!(libc::setrlimit(libc::RLIMIT_MEMLOCK, &limit), 0);
        // The limit does not bind root. For anyone else this fails, and is not needed.
        libc::setuid(NOBODY);
        assert_eq!(libc::mlockall(libc::MCL_FUTURE), 0);
    }
    let len = LIMIT / 8 * 5;
    let whole = std::slice::from_ref(&(0..len)).to_vec();
    // SAFETY: nothing touches the segment's bytes, and the first segment is gone before any release.
    let outcome = unsafe {
        Segment::map_parts(len, Pages::Ordinary, &whole).map(|it| it.region()).and_then(|region| {
            region.release_all_but(&[])?;
            let shrunk = region.size();
            region.extend(&whole)?.keep();
            Ok((shrunk, region.size(), Segment::map(len, Pages::Ordinary).map(drop)))
        })
    };
    // SAFETY: it takes no pointer. The harness needs memory to report a failure.
    unsafe { libc::munlockall() };
    let (shrunk, grown, second) = outcome.unwrap();
    assert_eq!((shrunk, grown), (0, len));
    assert!(matches!(second, Err(Error::LockLimit(_))), "{second:?}");
}
