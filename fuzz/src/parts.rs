//! Inputs that have several parts, and the variable-length integers that seeds are adjusted by.

/// Parts have no lengths, so a mutation that inserts or removes bytes changes only one of them.
const SEPARATOR: [u8; 3] = [0xFE, 0xED, 0xFA];
const PARTS_MAX: usize = 256;

pub fn split(mut input: &[u8]) -> Vec<&[u8]> {
    let mut parts = Vec::new();
    while parts.len() < PARTS_MAX - 1
        && let Some(end) = input.array_windows().position(|window| *window == SEPARATOR)
    {
        parts.push(&input[..end]);
        input = &input[end + SEPARATOR.len()..];
    }
    parts.push(input);
    parts
}

/// An input of a few fixed bytes, and then the parts.
pub fn join(head: &[u8], parts: &[Vec<u8>]) -> Vec<u8> {
    [head, &parts.join(&SEPARATOR[..])].concat()
}

pub fn take_varint(bytes: &mut &[u8]) -> Option<u64> {
    let length = bytes.iter().take(10).position(|byte| *byte < 0x80)? + 1;
    Some(bytes.split_off(..length)?.iter().rev().fold(0, |value, byte| value << 7 | u64::from(byte & 0x7F)))
}

/// For what consists of nothing but varints, tags and bools.
pub fn numbers(mut bytes: &[u8]) -> Vec<u64> {
    std::iter::from_fn(|| take_varint(&mut bytes)).collect()
}

pub fn varints(numbers: &[u64]) -> Vec<u8> {
    let mut bytes = Vec::new();
    for mut number in numbers.iter().copied() {
        while number >= 0x80 {
            bytes.push(number as u8 | 0x80);
            number >>= 7;
        }
        bytes.push(number as u8);
    }
    bytes
}

pub fn u32_at(bytes: &[u8], at: usize) -> u32 {
    u32::from_le_bytes(*bytes[at..].first_chunk().expect("the field is there"))
}

pub fn u64_at(bytes: &[u8], at: usize) -> u64 {
    u64::from_le_bytes(*bytes[at..].first_chunk().expect("the field is there"))
}
