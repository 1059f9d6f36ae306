//! The stored encodings of usher, one frozen module per format version.
