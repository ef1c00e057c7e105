"""The model that learns from boxes: McAuley, de Campos, Csurka and Perronnin (BMVC 2009)."""
