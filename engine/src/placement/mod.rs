//! Nodes, their free capacity, and where pods go.
