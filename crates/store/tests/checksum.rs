//! The checksum's format, and what it catches.

use numapool_store::{ChecksumError, Codec, Crc32c};

fn encoded(number: u64, mut page: Vec<u8>) -> Vec<u8> {
    Crc32c.encode(number, &mut page).unwrap();
    page
}

/// Files in this format exist. The values come from a bitwise CRC32C written apart from this crate.
#[test]
fn the_format_never_changes() {
    let counting = (0..8192).map(|index| index as u8).collect();
    for (number, page, checksum) in
        [(0, vec![0; 512], 0x9f566b94_u32), (0x01_0203_0405, counting, 0xdaedfc41)]
    {
        let expected = [&page[..page.len() - 8], b"NPC1", &checksum.to_le_bytes()].concat();
        assert_eq!(encoded(number, page), expected);
        assert_eq!(Crc32c::verify(number, &expected), Ok(()));
    }
    assert_eq!(Crc32c.reserved(), 8);
}

#[test]
fn every_flipped_bit_is_caught_in_written_and_unwritten_pages() {
    for mut page in [encoded(9, vec![0x5a; 512]), encoded(9, vec![0; 512]), vec![0; 512]] {
        assert!(Crc32c.decode(9, &mut page).is_ok());
        for bit in 0..512 * 8 {
            page[bit / 8] ^= 1 << (bit % 8);
            assert!(Crc32c.decode(9, &mut page).is_err(), "bit {bit}");
            page[bit / 8] ^= 1 << (bit % 8);
        }
    }
}

#[test]
fn every_tear_is_caught() {
    let new = encoded(9, vec![2; 4096]);
    for old in [encoded(9, vec![1; 4096]), vec![0; 4096]] {
        for landed in 1..u8::MAX {
            let source = |index: usize| if landed >> (index / 512) & 1 == 1 { &new } else { &old };
            let torn: Vec<u8> = (0..4096).map(|index| source(index)[index]).collect();
            assert!(Crc32c::verify(9, &torn).is_err(), "sectors {landed:08b}");
        }
    }
}

#[test]
fn each_refusal_names_its_cause() {
    let page = encoded(0, vec![0; 512]);
    for bit in 0..64 {
        assert!(matches!(Crc32c::verify(1 << bit, &page), Err(ChecksumError::Mismatch { .. })));
    }
    assert_eq!(Crc32c::verify(0, &[1; 512]), Err(ChecksumError::Missing));
    assert_eq!(Crc32c::verify(0, &[0; 7]), Err(ChecksumError::TooShort));
    assert!(Crc32c.encode(0, &mut [0; 7]).is_err());
}
