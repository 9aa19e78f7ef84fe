//! Just enough protobuf to write a small message by hand.

/// A field with a length. `short` must be under 128 bytes, so that one byte holds it.
pub fn field(number: u8, short: &[u8]) -> Vec<u8> {
    [&[number << 3 | 2, short.len() as u8], short].concat()
}

/// A ConfigMap with one short value under `data`. Unlike JSON, it can hold bytes that are not UTF-8.
pub fn config_map_with_bytes(name: &str, key: &str, value: &[u8]) -> Vec<u8> {
    let kind = [field(1, b"v1"), field(2, b"ConfigMap")].concat();
    let entry = [field(1, key.as_bytes()), field(2, value)].concat();
    let object = [field(1, &field(1, name.as_bytes())), field(2, &entry)].concat();
    [b"k8s\0".into(), field(1, &kind), field(2, &object)].concat()
}
