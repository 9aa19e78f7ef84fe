//! Just enough protobuf to write a small message by hand.

/// A field with a length. `short` must be under 128 bytes, so that one byte holds it.
pub fn field(number: u8, short: &[u8]) -> Vec<u8> {
    [&[number << 3 | 2, short.len() as u8], short].concat()
}
