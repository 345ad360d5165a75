//! Appending short pieces of text as blocks of fixed size, so that none costs a `memcpy` call.

/// A buffer for short pieces of text, each written as a block of fixed size: a `Vec<u8>`, for one.
pub trait Append {
    /// Lets `fill` write up to `N` bytes in place, and keeps as many as it returns.
    fn push_with<const N: usize>(&mut self, fill: impl FnOnce(&mut [u8; N]) -> usize);

    /// Appends the first `len` bytes of `block`.
    #[inline(always)]
    fn push_prefix<const N: usize>(&mut self, block: &[u8; N], len: usize) {
        self.push_with(
            #[inline(always)]
            |room| {
                *room = *block;
                len
            },
        );
    }

    /// Appends all of `block`.
    #[inline(always)]
    fn push_all<const N: usize>(&mut self, block: &[u8; N]) {
        self.push_prefix(block, N);
    }
}

impl Append for Vec<u8> {
    #[inline(always)]
    fn push_with<const N: usize>(&mut self, fill: impl FnOnce(&mut [u8; N]) -> usize) {
        let start = self.len();
        self.extend_from_slice(&[0; N]);
        let len = self.last_chunk_mut().map_or(0, fill);
        self.truncate(start + len);
    }
}

/// Writes to a `Vec` through zeroed room past the end of its text, so that most pieces neither zero bytes nor change
/// its length. Dropping the writer takes the room away.
pub struct BlockWriter<'a> {
    out: &'a mut Vec<u8>,
    end: usize,
}

impl<'a> BlockWriter<'a> {
    const ROOM: usize = 640;

    #[inline]
    pub fn new(out: &'a mut Vec<u8>) -> Self {
        Self { end: out.len(), out }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.end
    }

    #[inline]
    pub fn truncate(&mut self, len: usize) {
        self.end = len;
    }

    /// Lets `fill` write several pieces with one check for room, and keeps them if it returns `true`.
    #[inline(always)]
    pub fn try_slot(&mut self, fill: impl FnOnce(&mut ValueSlot<'_>) -> bool) -> bool {
        let mut is_kept = false;
        self.push_with(
            #[inline(always)]
            |room| {
                let mut window = ValueSlot { room, len: 0 };
                is_kept = fill(&mut window);
                if is_kept { window.len } else { 0 }
            },
        );
        is_kept
    }

    /// Lets `fill` write several pieces with one check for room.
    #[inline(always)]
    pub fn slot(&mut self, fill: impl FnOnce(&mut ValueSlot<'_>)) {
        self.try_slot(
            #[inline(always)]
            |window| {
                fill(window);
                true
            },
        );
    }

    /// Lends the `Vec` without its room, for text of any length.
    #[inline(always)]
    pub fn with_vec<T>(&mut self, write: impl FnOnce(&mut Vec<u8>) -> T) -> T {
        self.out.truncate(self.end);
        let outcome = write(self.out);
        self.end = self.out.len();
        outcome
    }

    #[inline(always)]
    pub fn push_slice(&mut self, text: &[u8]) {
        match self.out.get_mut(self.end..self.end + text.len()) {
            Some(room) => {
                room.copy_from_slice(text);
                self.end += text.len();
            }
            None => self.with_vec(|out| out.extend_from_slice(text)),
        }
    }

    /// Lends all the room, for a loop that keeps its place in registers. At least one member fits.
    #[inline(always)]
    pub fn with_members<T>(&mut self, write: impl FnOnce(&mut MemberWriter<'_>) -> T) -> T {
        if self.out.len() < self.end + MemberWriter::MEMBER {
            make_room(self.out);
        }
        let mut room = MemberWriter { limit: self.out.len(), rest: &mut self.out[self.end..] };
        let outcome = write(&mut room);
        self.end = room.position();
        outcome
    }

    /// Appends a copy of earlier text.
    #[inline]
    pub fn repeat(&mut self, text: std::ops::Range<usize>) {
        if self.end + text.len() <= self.out.len() {
            self.out.copy_within(text.clone(), self.end);
            self.end += text.len();
        } else {
            self.with_vec(|out| out.extend_from_within(text));
        }
    }

    /// Overwrites an earlier byte.
    #[inline]
    pub fn set(&mut self, at: usize, byte: u8) {
        self.out[at] = byte;
    }
}

impl Append for BlockWriter<'_> {
    #[inline(always)]
    fn push_with<const N: usize>(&mut self, fill: impl FnOnce(&mut [u8; N]) -> usize) {
        loop {
            match self.out.get_mut(self.end..).and_then(<[u8]>::first_chunk_mut) {
                Some(room) => return self.end += fill(room),
                None => make_room(self.out),
            }
        }
    }
}

#[cold]
#[inline(never)]
fn make_room(out: &mut Vec<u8>) {
    out.resize(out.len() + BlockWriter::ROOM, 0);
}

impl Drop for BlockWriter<'_> {
    #[inline]
    fn drop(&mut self) {
        self.out.truncate(self.end);
    }
}

/// The room at the end of a [`BlockWriter`], for members: each a name, and a value in a [`ValueSlot`].
pub struct MemberWriter<'a> {
    rest: &'a mut [u8],
    /// The writer's length if all were used.
    limit: usize,
}

impl MemberWriter<'_> {
    pub const NAME: usize = 64;
    const MEMBER: usize = Self::NAME + 128 + ValueSlot::BLOCK;

    /// The writer's length so far.
    #[inline]
    pub fn position(&self) -> usize {
        self.limit - self.rest.len()
    }

    #[inline]
    pub fn fits_member(&self) -> bool {
        self.rest.len() >= Self::MEMBER
    }

    /// Appends `len` bytes of `name`, fewer than all, and what `value` writes, unless that returns `false`.
    #[inline(always)]
    pub fn try_member(
        &mut self,
        name: &[u8; MemberWriter::NAME],
        len: usize,
        value: impl FnOnce(&mut ValueSlot<'_>) -> bool,
    ) -> bool {
        let len = len % Self::NAME;
        let Some(room) = self.rest.first_chunk_mut::<{ MemberWriter::MEMBER }>() else { return false };
        room[..32].copy_from_slice(&name[..32]);
        if len > 32 {
            room[32..Self::NAME].copy_from_slice(&name[32..]);
        }
        let Some(room) = room[len..].first_chunk_mut() else { return false };
        let mut window = ValueSlot { room, len: 0 };
        let is_kept = value(&mut window);
        if is_kept {
            let written = len + window.len % 128;
            self.rest = &mut std::mem::take(&mut self.rest)[written..];
        }
        is_kept
    }
}

/// Room for blocks of up to [`Self::BLOCK`] bytes, of which the last starts within 128. Appending needs no checks.
pub struct ValueSlot<'a> {
    room: &'a mut [u8; 128 + ValueSlot::BLOCK],
    len: usize,
}

impl ValueSlot<'_> {
    pub const BLOCK: usize = 72;
}

impl Append for ValueSlot<'_> {
    #[inline(always)]
    fn push_with<const N: usize>(&mut self, fill: impl FnOnce(&mut [u8; N]) -> usize) {
        const { assert!(N <= ValueSlot::BLOCK) };
        debug_assert!(self.len < 128);
        if let Some(room) = self.room[self.len % 128..].first_chunk_mut() {
            self.len += fill(room);
        }
    }
}
