//! Bytes as text.

use anyhow::{Context, Result};
use base64::Engine;
use restante::Bytes;

cfg_select! {
    any(target_arch = "x86_64", all(target_arch = "aarch64", target_feature = "neon")) => {
        use std::sync::LazyLock;

        use base64::engine::{Simd, general_purpose::PAD};
        static STANDARD: LazyLock<Simd> = LazyLock::new(|| Simd::standard(PAD));
    }
    _ => {
        use base64::engine::general_purpose::STANDARD;
    }
}

pub fn encode(bytes: &[u8]) -> String {
    STANDARD.encode(bytes)
}

pub fn decode(text: &str) -> Result<Bytes> {
    Ok(STANDARD.decode(text).context("not base64")?.into())
}
