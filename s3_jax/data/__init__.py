"""A source creates a `SampleTable`, which is split, decoded and given noise as a `Dataset`."""
