//! Spelling named facts on a line of text or JSON.

use std::fmt::Display;

use crate::binlog::{EventType, Gtid};
use crate::format::GtidWriter;
use crate::value::digits::{push_signed, push_unsigned};
use crate::value::{Append, BlockWriter, push_printable, push_string};

/// How to spell a [`Listing`](super::Listing).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Style {
    /// Aligned columns, then `name=value` for each fact that the event gives.
    Text,
    /// An object, with null for each fact that the event does not give.
    Json,
}

pub struct Line<'a> {
    pub out: BlockWriter<'a>,
    pub style: Style,
    pub gtids: &'a mut GtidWriter,
}

impl Line<'_> {
    /// Appends a fact after its name, which is given in both styles.
    #[inline(always)]
    pub fn push(&mut self, text_name: &str, json_name: &str, fact: impl Fact) {
        match self.style {
            Style::Text if !fact.is_given() => return,
            Style::Text => self.out.push_slice(text_name.as_bytes()),
            Style::Json => self.out.push_slice(json_name.as_bytes()),
        }
        fact.write(self);
    }

    pub fn kind(&mut self, kind: EventType) {
        match kind.name() {
            Some(name) => self.out.push_slice(name.as_bytes()),
            None => u16::from(kind.0).write(self),
        }
    }

    #[inline]
    pub fn spaces(&mut self, count: usize) {
        self.out.push_prefix(&[b' '; 32], count);
    }

    #[inline]
    pub fn left_aligned(&mut self, width: usize, write: impl FnOnce(&mut Self)) {
        let end = self.out.len() + width;
        write(self);
        self.spaces(end.saturating_sub(self.out.len()));
    }
}

/// Something that an event says.
pub trait Fact {
    fn write(self, line: &mut Line<'_>);

    fn is_given(&self) -> bool {
        true
    }
}

impl<T: Fact> Fact for Option<T> {
    #[inline(always)]
    fn write(self, line: &mut Line<'_>) {
        match self {
            Some(fact) => fact.write(line),
            None => line.out.push_all(b"null"),
        }
    }

    fn is_given(&self) -> bool {
        self.is_some()
    }
}

macro_rules! unsigned_facts {
    ($($number:ty),+) => {$(
        impl Fact for $number {
            fn write(self, line: &mut Line<'_>) {
                line.out.slot(|out| push_unsigned(out, self as u64));
            }
        }
    )+};
}

unsigned_facts!(u16, u32, u64, usize);

impl Fact for i32 {
    fn write(self, line: &mut Line<'_>) {
        push_signed(&mut line.out, self.into());
    }
}

impl Fact for bool {
    fn write(self, line: &mut Line<'_>) {
        line.out.push_slice(if self { b"true" } else { b"false" });
    }
}

impl Fact for [u64; 2] {
    fn write(self, line: &mut Line<'_>) {
        line.out.push_slice(format!("[{},{}]", self[0], self[1]).as_bytes());
    }
}

impl Fact for Gtid {
    fn write(self, line: &mut Line<'_>) {
        line.out.slot(|out| match line.style {
            Style::Text => line.gtids.write(&self, out),
            Style::Json => line.gtids.write_json(Some(&self), out),
        });
    }
}

impl Fact for &str {
    fn write(self, line: &mut Line<'_>) {
        line.out.with_vec(|out| push_text(out, self, line.style));
    }
}

/// The text that `Display` gives.
pub struct Shown<T>(pub T);

impl<T: Display> Fact for Shown<T> {
    fn write(self, line: &mut Line<'_>) {
        self.0.to_string().write(line);
    }
}

/// Text that is escaped once, to be written often.
#[derive(Default)]
pub struct Spelled(Vec<u8>);

impl Spelled {
    pub fn new(text: &str, style: Style) -> Self {
        let mut out = Vec::new();
        push_text(&mut out, text, style);
        Self(out)
    }
}

impl Fact for &Spelled {
    fn write(self, line: &mut Line<'_>) {
        line.out.push_slice(&self.0);
    }
}

fn push_text(out: &mut Vec<u8>, text: &str, style: Style) {
    match style {
        Style::Text => push_printable(out, text, false),
        Style::Json => push_string(out, text),
    }
}
