"""`rmvit live`: mattes a camera or stream into a virtual camera, a stream or a recording."""
