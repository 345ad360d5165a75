//! MariaDB's UUID and INET6.

use std::io::Write;
use std::net::{Ipv4Addr, Ipv6Addr};

/// A UUID's bytes, in the order of its text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Uuid(pub [u8; 16]);

impl Uuid {
    /// Appends the usual five groups, in lower case.
    pub fn write_to(&self, out: &mut Vec<u8>) {
        for (index, byte) in self.0.into_iter().enumerate() {
            if matches!(index, 4 | 6 | 8 | 10) {
                out.push(b'-');
            }
            out.extend([byte >> 4, byte & 15].map(|nibble| b"0123456789abcdef"[usize::from(nibble)]));
        }
    }
}

/// An IPv6 address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Inet6(pub Ipv6Addr);

impl Inet6 {
    /// Appends the address as MariaDB prints it. Unlike the standard library, it shortens a single zero group and
    /// spells IPv4-compatible addresses with dots.
    pub fn write_to(&self, out: &mut Vec<u8>) {
        let groups = self.0.segments();
        let zeros_from = |start: usize| groups[start..].iter().take_while(|&&group| group == 0).count();
        let gap_start = (0..groups.len()).rev().max_by_key(|&start| zeros_from(start)).unwrap_or(0);
        let gap = gap_start..gap_start + zeros_from(gap_start);
        let write_groups = |out: &mut Vec<u8>, groups: &[u16]| {
            for (index, group) in groups.iter().enumerate() {
                _ = write!(out, "{}{group:x}", if index == 0 { "" } else { ":" });
            }
        };
        let ipv4 = Ipv4Addr::from_bits(self.0.to_bits() as u32);
        if gap == (0..6) {
            _ = write!(out, "::{ipv4}");
        } else if gap == (0..5) && groups[5] == 0xFFFF {
            _ = write!(out, "::ffff:{ipv4}");
        } else if gap.is_empty() {
            write_groups(out, &groups);
        } else {
            write_groups(out, &groups[..gap.start]);
            out.extend_from_slice(b"::");
            write_groups(out, &groups[gap.end..]);
        }
    }
}

display_by_write_to!(Uuid, Inet6);
