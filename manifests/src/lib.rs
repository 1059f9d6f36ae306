//! Kueue, Volcano and Kubernetes objects to and from the types of usher.
