//! The No-U-Turn sampler and its warm-up for Tercet.
