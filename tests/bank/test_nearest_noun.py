import torch
from torch.nn.functional import normalize

from vocal.bank.nearest_noun import moved_queries
from vocal.language.common_nouns import common_nouns


def test_only_a_word_that_is_close_to_a_noun_moves_and_less_than_halfway():
    torch.manual_seed(0)
    nouns, queries = normalize(torch.randn(len(common_nouns()), 256)), torch.eye(4)
    words, asked = normalize(torch.stack([nouns[7] + 0.03 * torch.randn(256), torch.randn(256)])), []

    def embed(listed):
        asked.extend(listed)
        return queries[3:]

    close, far = moved_queries(words, queries[:2], nouns, embed)
    assert asked == [common_nouns()[7]]
    torch.testing.assert_close(close, normalize(torch.tensor([0.55, 0, 0, 0.45]), dim=0))
    assert torch.equal(far, queries[1])
