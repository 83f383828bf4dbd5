"""The nucleus-separation study of Kårsnäs, Dahl and Larsen 2011."""
