"""The steps of reading a reply. One plain meaning is read in any dress; two never are."""
