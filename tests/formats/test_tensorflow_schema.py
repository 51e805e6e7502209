from tensorflow.core.framework import graph_pb2
from tensorflow.core.protobuf import saved_model_pb2, tensor_bundle_pb2

from litesmith.formats.tensorflow.storage import schema
from litesmith.formats.wire import FILE_RANGE_FIELD


def paired_messages(ours, theirs):
    pairs = [(ours.DESCRIPTOR, theirs.DESCRIPTOR)]
    for mine, other in pairs:
        for field in (f for f in mine.fields if f.number != FILE_RANGE_FIELD):
            pair = field.message_type, other.fields_by_name[field.name].message_type
            if field.message_type and pair not in pairs:
                pairs.append(pair)
    return pairs


def fields(message):
    def values(field):
        return field.enum_type and tuple(sorted((v.name, v.number) for v in field.enum_type.values))

    theirs = [f for f in message.fields if f.number != FILE_RANGE_FIELD]
    return {(f.name, f.number, f.type, f.is_repeated, values(f)) for f in theirs}


def test_a_graph_def_is_declared_in_full():
    pairs = paired_messages(schema.GraphDef, graph_pb2.GraphDef)
    assert len(pairs) > 25
    for ours, theirs in pairs:
        assert fields(ours) == fields(theirs)


def test_other_messages_agree_as_far_as_they_go():
    for roots in [
        (schema.SavedModel, saved_model_pb2.SavedModel),
        (schema.BundleEntry, tensor_bundle_pb2.BundleEntryProto),
    ]:
        for ours, theirs in paired_messages(*roots):
            assert fields(ours) <= fields(theirs)
